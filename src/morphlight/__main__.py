"""`python -m morphlight`."""

from morphlight.cli.main import main

raise SystemExit(main())
