"""Profiles, previews and logs. Nothing here is imported until it is used."""
