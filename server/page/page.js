// The page that tries the models of a server.
