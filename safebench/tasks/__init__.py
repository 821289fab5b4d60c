"""What is simulated: the catalog, the fast and reference engines, and users' environments."""
