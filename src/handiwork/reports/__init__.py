"""Pages, tables and figures about runs, evaluations and demonstrations."""

FIGURE_FORMATS = ("svg", "png", "pdf")
