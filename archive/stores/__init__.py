"""Where an archive is kept: one schema and one interface, on a GeoPackage or on PostGIS."""
