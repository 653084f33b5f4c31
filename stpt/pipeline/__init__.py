"""The stage graph: which sets, folders and models each stage of a recipe works on."""
