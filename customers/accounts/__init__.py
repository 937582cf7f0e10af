"""The pages on which people log in, and manage their accounts, teams and share links."""
