from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField(unique=True)),
                ("text", models.TextField()),
                ("opened", models.DateTimeField(auto_now_add=True)),
                ("mailed", models.BooleanField(default=False)),
                ("posted", models.BooleanField(default=False)),
            ],
        ),
    ]
