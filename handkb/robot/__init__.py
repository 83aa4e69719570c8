"""Joint commands for robot hands, by dex-retargeting."""
