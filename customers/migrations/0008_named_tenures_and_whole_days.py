from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("customers", "0007_earlier_tenures")]
    operations = [
        migrations.AddField("tenure", "named_by_staff", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("vhost", "first_whole_day", models.DateField(editable=False, null=True)),
    ]
