"""The interactive town. Screens build an `Action`, a `Desk` vets and runs it, and a `View` shows the end."""
