beam: 5
