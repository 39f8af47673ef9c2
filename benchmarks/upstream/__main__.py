"""Give new entries of known-findings.toml their versions, and write docs/defects.md. Run it in benchmarks."""

from upstream.catalogue import give_versions, load
from upstream.page import PAGE, page

if __name__ == "__main__":
    give_versions()
    PAGE.write_text(page(load()), "utf-8")
