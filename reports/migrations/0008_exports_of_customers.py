import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("customers", "0006_tenures"),
        ("reports", "0007_wide_bytes"),
    ]

    operations = [
        migrations.AddField(
            model_name="storedreport",
            name="customer",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="customers.customer"
            ),
        ),
    ]
