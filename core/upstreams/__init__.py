"""Model back ends, one file for each kind."""
