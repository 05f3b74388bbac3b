"""The method of Linguraru, Vasilyev, del Nido and Howe (2007), stage by stage."""
