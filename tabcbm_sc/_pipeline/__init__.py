"""From an AnnData to stored results: the work behind each function of ``tl``."""
