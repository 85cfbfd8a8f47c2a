"""Pictures of aggregators and quadrature rules. They need the ``plot`` extra."""
