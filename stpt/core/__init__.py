"""What every other package uses: errors, files, stamped outputs, settings and registries."""
