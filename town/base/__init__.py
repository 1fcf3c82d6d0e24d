"""Small tools that every part of Town shares."""
