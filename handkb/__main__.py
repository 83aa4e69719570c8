from handkb.cli.main import main

raise SystemExit(main())
