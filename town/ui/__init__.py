"""The app. Screens build an `Action`, a `Launcher` vets and runs it, and a `View` shows the end."""
