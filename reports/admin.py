from django.contrib import admin

from reports.models import Note


@admin.register(Note)
class NoteAdmin(admin.ModelAdmin):
    list_display = ["day", "vhost", "text", "author"]
    list_select_related = ["vhost", "author"]
    search_fields = ["text", "vhost__name"]
    autocomplete_fields = ["vhost"]
