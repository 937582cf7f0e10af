import django.db.models.deletion
import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models

import customers.models.vhosts


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="Customer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, unique=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                ("email", models.EmailField(max_length=254, unique=True, verbose_name="email address")),
                (
                    "is_active",
                    models.BooleanField(
                        default=True, help_text="Untick to end logins and tokens.", verbose_name="active"
                    ),
                ),
                (
                    "sees_all_reports",
                    models.BooleanField(default=False, help_text="Staff: reads every vhost's reports."),
                ),
                ("is_staff", models.BooleanField(default=False, verbose_name="may use the admin")),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "ordering": ["email"],
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("ending", models.CharField(editable=False, max_length=4, verbose_name="ends with")),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vhost",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    customers.models.vhosts.HostNameField(
                        help_text="After a rename, the old name stays as an alias.", max_length=253, unique=True
                    ),
                ),
                (
                    "time_zone",
                    models.CharField(
                        blank=True,
                        choices=customers.models.vhosts.zone_choices,
                        help_text="Where its days begin and end. Blank follows the TIME_ZONE setting.",
                        max_length=64,
                    ),
                ),
                (
                    "visible_from",
                    models.DateField(
                        blank=True,
                        help_text="The customer sees no earlier day. Set when the vhost comes from another customer; clear it to transfer the earlier days too.",
                        null=True,
                    ),
                ),
                (
                    "strict_bots",
                    models.BooleanField(
                        default=False,
                        help_text="Also count as a bot whoever sent no referrer with any request all day. Leave this off for a site whose pages load no files of its own.",
                    ),
                ),
                ("visible_at", models.DateTimeField(editable=False, null=True)),
                ("holder", models.BigIntegerField(editable=False, null=True)),
                ("discovered", models.BooleanField(default=False, editable=False)),
                (
                    "customer",
                    models.ForeignKey(
                        blank=True,
                        help_text="Without a customer, only staff see this vhost.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="vhosts",
                        to="customers.customer",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Rule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("exclude client", "Exclude clients in network"),
                            ("exclude path", "Exclude paths like"),
                            ("exclude agent", "Exclude agents like"),
                            ("rewrite", "Rewrite paths like"),
                            ("keep parameter", "Keep query parameter"),
                            ("search parameter", "Take search terms from query parameter"),
                            ("trust proxy", "Trust proxies in network"),
                            ("page", "Count as pages paths like"),
                            ("not page", "Don't count as pages paths like"),
                        ],
                        max_length=32,
                    ),
                ),
                (
                    "pattern",
                    models.CharField(
                        help_text="A network such as 192.0.2.0/24, a parameter's name, or text in which * is anything.",
                        max_length=500,
                    ),
                ),
                (
                    "replacement",
                    models.CharField(
                        blank=True, help_text="For a rewrite. $1 is what the first * stood for.", max_length=500
                    ),
                ),
                (
                    "vhost",
                    models.ForeignKey(
                        blank=True,
                        help_text="Blank for every vhost.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rules",
                        to="customers.vhost",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[("owner", "Owner"), ("teammate", "Teammate")], default="teammate", max_length=16
                    ),
                ),
                ("limited", models.BooleanField(default=False, help_text="Sees only the vhosts listed here.")),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="customers.customer"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("vhosts", models.ManyToManyField(blank=True, related_name="+", to="customers.vhost")),
            ],
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    customers.models.vhosts.HostNameField(
                        help_text="Another name under which it is logged. One * stands for any text.",
                        max_length=253,
                        unique=True,
                    ),
                ),
                (
                    "vhost",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="aliases", to="customers.vhost"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "aliases",
                "ordering": ["name"],
            },
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("email"),
                name="one_user_per_address",
                violation_error_message="That address is taken.",
            ),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("user", "customer"), name="one_membership"),
        ),
    ]
