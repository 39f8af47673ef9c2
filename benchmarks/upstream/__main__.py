"""Write docs/defects.md from known-findings.toml. Run it in the benchmarks folder."""

from upstream.catalogue import load
from upstream.page import PAGE, page

if __name__ == "__main__":
    PAGE.write_text(page(load()), "utf-8")
