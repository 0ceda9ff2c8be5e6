"""Option quotes: surfaces and smiles."""
