"""`python -m tegula`."""

from tegula._command import main

if __name__ == "__main__":
    raise SystemExit(main())
