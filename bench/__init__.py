"""Times simak beside other engines. bench/run starts it."""
