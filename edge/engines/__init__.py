"""One engine interface, and the back ends behind it."""
