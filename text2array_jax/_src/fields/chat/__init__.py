"""Conversations, in the form that a chat model was trained on."""

from text2array_jax._src.fields.chat.field import Chat

__all__ = ["Chat"]
