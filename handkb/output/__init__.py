"""Pictures and files made from results."""
