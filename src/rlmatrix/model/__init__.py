"""The words that every stage shares. Nothing here imports a stage."""
