"""Leave out the tokens of a padded batch that reach no output."""
