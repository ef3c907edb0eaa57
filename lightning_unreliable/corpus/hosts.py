"""Hosts that are not simply one publisher's."""


def _hosts(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHARED_HOSTS = _hosts("""
    beehiiv.com ghost.io go.com home.blog livejournal.com medium.com news.blog over-blog.com substack.com
    tumblr.com typepad.com weebly.com wordpress.com
""")
"""Each subdomain is a site, though the public suffix list does not say so: abcnews.go.com is not go.com."""

_GOOGLE = r"google\.(?:com?\.)?[a-z]+"
WRAPPERS = {
    # Archives
    r"archive\.org": "web/",
    r"archive\.(?:today|is|ph|li|fo|vn|md)|archive-it\.org|arquivo\.pt|webcitation\.org": "",
    r"webarchive\.(?:loc\.gov|org\.uk|nationalarchives\.gov\.uk)|ghostarchive\.org": "",
    # Caches and proxies
    r"ampproject\.org|bing-amp\.com|amp\.cloudflare\.com|(?:webcache|translate)\.googleusercontent\.com": "",
    rf"12ft\.io|outline\.com|translate\.{_GOOGLE}": "",
    # Redirectors
    _GOOGLE: r"amp/|(?:news/)?url\?",
    r"facebook\.com": r"l\.php|flx/warn",
    r"youtube\.com|linkedin\.com": "redir",
    r"vk\.com": r"away\.php",
    r"bing\.com": "news/apiclick|amp/",
    r"duckduckgo\.com": "l/",
    r"l\.instagram\.com|out\.reddit\.com|t\.umblr\.com|r\.search\.yahoo\.com|href\.li|anonym\.to": "",
    r"safelinks\.protection\.outlook\.com|go\.redirectingat\.com|go\.skimresources\.com": "",
}
"""Links that hold another link: a pattern for the host, and one for the start of the path."""

HIDING_HOSTS = _hosts("""
    adf.ly apple.news archive.org bit.do bit.ly bitly.com buff.ly cutt.ly dlvr.it fb.me feedproxy.google.com
    feeds.feedburner.com flip.it goo.gl ht.ly hubs.ly ift.tt is.gd j.mp lnkd.in news.google.com ow.ly
    perma.cc po.st rb.gy rebrand.ly shar.es share.google shorturl.at snip.ly t.co t.ly tiny.cc tinyurl.com
    tr.im trib.al v.gd wp.me zpr.io
""")
"""Shorteners, feeds and archives whose links do not show the site."""

PLATFORMS = _hosts("""
    allsides.com amazonaws.com aol.com bitchute.com blogger.com blogspot.com bsky.app dailymotion.com
    dropbox.com facebook.com factcheck.org fb.com fb.watch fbcdn.net flickr.com flipboard.com gab.com
    gfycat.com giphy.com github.com google.com gossipcop.com imgur.com instagram.com issuu.com linkedin.com
    msn.com newsbreak.com patreon.com pinterest.com politifact.com redd.it reddit.com redditmedia.com
    reddituploads.com rumble.com scribd.com snopes.com soundcloud.com spotify.com t.me telegra.ph
    telegram.me threads.net tiktok.com truthsocial.com twimg.com twitter.com vimeo.com vk.com weibo.com
    whatsapp.com wikimedia.org wikipedia.org x.com yahoo.com youtu.be youtube.com
""").union(SHARED_HOSTS)
"""They carry or quote many publishers, so two sites that link there are not therefore one."""

OWN_SHORT_DOMAINS = {
    "abcn.ws": "abcnews.go.com",
    "apne.ws": "apnews.com",
    "bloom.bg": "bloomberg.com",
    "cbsn.ws": "cbsnews.com",
    "dailym.ai": "dailymail.co.uk",
    "econ.st": "economist.com",
    "fxn.ws": "foxnews.com",
    "gu.com": "theguardian.com",
    "huff.to": "huffpost.com",
    "ind.pn": "independent.co.uk",
    "lat.ms": "latimes.com",
    "n.pr": "npr.org",
    "nyti.ms": "nytimes.com",
    "politi.co": "politico.com",
    "reut.rs": "reuters.com",
    "ti.me": "time.com",
    "usat.ly": "usatoday.com",
    "wapo.st": "washingtonpost.com",
    "youtu.be": "youtube.com",
}
"""Shorteners that one publisher keeps for its own articles."""
