"""Remember which troubles the operator has been told of."""

from django.db import models


class Incident(models.Model):
    """One trouble, for as long as it lasts. Each channel hears of it once."""

    key = models.TextField(unique=True)
    text = models.TextField()
    opened = models.DateTimeField(auto_now_add=True)
    mailed = models.BooleanField(default=False)
    posted = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.text
