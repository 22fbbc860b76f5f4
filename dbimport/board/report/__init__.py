"""One HTML file that shows some runs with no server, by the Runs tab's own code."""
