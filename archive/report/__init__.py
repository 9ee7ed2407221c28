"""report.html: did the flight work, and what grows here."""
