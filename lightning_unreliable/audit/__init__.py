"""What a model could cheat on in a corpus."""

from lightning_unreliable.audit.finding import Finding
from lightning_unreliable.audit.options import AuditOptions
from lightning_unreliable.audit.result import Audit
from lightning_unreliable.audit.run import audit_corpus

__all__ = ["Audit", "AuditOptions", "Finding", "audit_corpus"]
