"""The numbers of a chart, for matplotlib, the terminal and the browser alike. Nothing here draws."""
