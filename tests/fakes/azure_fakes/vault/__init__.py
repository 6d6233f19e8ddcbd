"""Key Vault: secrets, keys and certificates."""
