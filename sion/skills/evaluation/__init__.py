"""Running a model on cases whose tools are stand-ins, and judging what it did."""
