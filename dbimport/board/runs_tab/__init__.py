"""The Runs tab: routes over Database, and in static/ the page that shows their answers."""
