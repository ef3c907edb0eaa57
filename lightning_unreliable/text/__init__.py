"""The words of articles, and what repeats among them: copies, boilerplate and sites' own names."""
