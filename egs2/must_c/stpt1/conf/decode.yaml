beam: 10
