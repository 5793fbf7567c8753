"""What tissue of each fate looks like at admission."""
