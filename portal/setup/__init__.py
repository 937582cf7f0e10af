"""A new operator's first hour: the guide, importing customers, and the doctor."""
