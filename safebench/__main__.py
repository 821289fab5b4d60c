from safebench.cli.main import main

raise SystemExit(main())
