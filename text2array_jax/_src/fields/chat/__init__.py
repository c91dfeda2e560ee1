"""Conversations, in the form that a chat model was trained on.

``field`` holds the options, ``codec`` joins them to a Schema, and ``encoding`` takes each sample
through these steps:

1. ``messages`` checks it and makes plain data of it.
2. ``dialect`` puts that into the forms that the template takes.
3. ``rendering`` runs the ``template`` in the ``sandbox``: once as it is, and once with ``marks``
   around each text. From the marks, ``turns`` finds what is scored, and ``rules`` checks that.
4. ``tokens/control.py`` gives the ids and their mask, which are then cut to length.
"""

from text2array_jax._src.fields.chat.field import Chat

__all__ = ["Chat"]
