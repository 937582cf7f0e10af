"""The step "report": reports that are made and mailed unattended."""
