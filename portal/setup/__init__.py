"""This package helps a new operator through the first hour, with a guide, an import of customers and a doctor."""
