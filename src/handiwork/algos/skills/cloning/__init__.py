"""`train skills`: behaviour cloning of scripted skills."""
