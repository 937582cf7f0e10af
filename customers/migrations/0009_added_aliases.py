from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("customers", "0008_named_tenures_and_whole_days")]
    operations = [
        # In two steps, so that the stored aliases don't pass for just added.
        migrations.AddField("alias", "added", models.DateTimeField(null=True)),
        migrations.AlterField("alias", "added", models.DateTimeField(auto_now_add=True, null=True)),
    ]
