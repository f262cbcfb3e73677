packageName: veilstat.api
groupId: veilstat
artifactId: veilstat-api
serializationLibrary: jackson
enumPropertyNaming: UPPERCASE
globalProperties:
  apiTests: false
  modelTests: false
modelNameMappings:
  Suppress: SuppressStep # Kotlin has an annotation of that name
