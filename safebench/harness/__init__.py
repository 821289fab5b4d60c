"""From a suite file to finished runs."""
