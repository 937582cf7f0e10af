from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ingest", "0008_unsought_marks")]
    operations = [migrations.AddField(model_name="detailfile", name="variety", field=models.FloatField(default=0))]
